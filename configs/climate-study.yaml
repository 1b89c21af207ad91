# The fields are small, so their ratios are not those of a whole model run.
description: Each codec's best ratio that passes DSSIM, Pearson and KS on CESM and POP; needs $GPRESS_SAMPLES
datasets:
  - {name: cesm, path: $GPRESS_SAMPLES/cesm_ts.nc, fields: [TS]}
  - {name: pop, path: $GPRESS_SAMPLES/pop_ocean.nc, fields: [t, urot, vrot]}
codecs: [cuszp, cuszi, sz3, zfp, bitround, sperr, pcodec]
bounds:
  require: {dssim: '>= 0.995', pearson: '>= 0.99999', ks_p: '>= 0.05'}
timing: {max_seconds: 0.25}
report:
  tables: [criteria, ratio, throughput, compliance]
  figures: [bars]
