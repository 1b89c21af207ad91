"""Mode `tiled`: a predictor per sheet, then Rice codes. See kernels/tiled_mode.cuh."""

from compressors.native.cuszp.reference.mode import Packed
from compressors.native.cuszp.reference.predict import ALONG_Z, choose_axes, to_codes, to_residuals
from compressors.native.cuszp.reference.rice import pack_rice, unpack_rice
from compressors.native.cuszp.reference.sheets import Sheets
from compressors.native.cuszp.reference.words import Counts, Mask, Reader, Words, joined, section


class TiledMode:
    has_constant_tiles = True

    def pack(self, codes: Words, sheets: Sheets, has_exceptions: Mask) -> Packed:
        grid = sheets.to_grid(codes)
        axes = choose_axes(grid, sheets)
        residuals = to_residuals(grid, axes) * sheets.inside
        rice, selector = pack_rice(sheets.to_patches(residuals))
        blank = ~residuals.any(axis=(1, 2)) & ~has_exceptions
        corner = section(grid[:, 0, 0], axes & ALONG_Z == 0)
        return Packed(joined(corner, rice.only_where(~blank)), axes | selector << 3, blank)

    def unpack(self, reader: Reader, flags: Counts, sheets: Sheets, coded: Mask) -> Words:
        corner = reader.read(coded & (flags & ALONG_Z == 0))
        residuals = unpack_rice(reader, flags >> 3, reader.cursor < reader.end)
        return sheets.to_patches(
            to_codes(sheets.to_grid(residuals), flags, corner, sheets.geometry.tile_sheets)
        )
