description: Hurricane Isabel at hour 48, from the WRF weather model
sdrbench: hurricane-isabel/snapshot
# The physical fields, without SDRBench's _log10 copies.
fields: [CLOUD, PRECIP, P, QCLOUD, QGRAUP, QICE, QRAIN, QSNOW, QVAPOR, TC, U, V, W]
stand_in: hurricane-like
