# Written by gpress run, which replaces this file unless it has been edited. 1efe2029
paths_from: ../..
datasets:
- name: nyx-like
  fields: temperature
  shape: [16, 16, 16]
codecs:
- name: cuszp
  bounds:
    rel: 1e-3
    require: {psnr: '>= 60'}
- name: cuszi
  bounds: {pw_rel: 1e-2}
chunks: [whole, 8x16x16]
metrics: [ks, './qoi.py:mean_shift']
host_to_host: true
timing: {max_seconds: 0.01}
report:
  figures: []
  tables: [ratio, criteria]
