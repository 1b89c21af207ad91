"""Runs tasks on this machine, with one worker per visible GPU."""

import contextlib
import queue
import threading
from collections.abc import Generator

from compressors.arrays import array_module
from compressors.cuda import gpu_problem
from harness.run.supervisor import Event, Supervisor, Task
from harness.worker import Worker


def visible_gpus() -> list[str]:
    """Their bus addresses, in CUDA's order. Asking makes no context on any of them."""
    if gpu_problem():
        return []
    runtime = array_module("gpu").cuda.runtime
    return [runtime.deviceGetPCIBusId(index) for index in range(runtime.getDeviceCount())]


def run_locally(tasks: list[Task]) -> Generator[Event, None, None]:
    """Closing the generator kills the workers, and the cases that they were on give no event."""
    workers = [Worker(gpu) for gpu in range(len(visible_gpus()))] or [Worker()]
    waiting: queue.SimpleQueue[Task] = queue.SimpleQueue()
    for task in tasks:
        waiting.put(task)
    events: queue.SimpleQueue[Event | BaseException | None] = queue.SimpleQueue()
    closed = threading.Event()

    def supervise(worker: Worker) -> None:
        try:
            with worker, contextlib.suppress(queue.Empty):
                supervisor = Supervisor(worker)
                while True:
                    for event in supervisor.run(waiting.get_nowait()):
                        if closed.is_set():
                            return
                        events.put(event)
            events.put(None)
        except BaseException as error:
            events.put(error)

    for worker in workers:
        threading.Thread(target=supervise, args=[worker], daemon=True).start()
    try:
        for _ in workers:
            while (event := events.get()) is not None:
                if isinstance(event, BaseException):
                    raise event
                yield event
    finally:
        closed.set()
        for worker in workers:
            worker.kill()
