description: Zero bytes
generator: zeros
size: 100MB
