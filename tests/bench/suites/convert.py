"""NetCDF to Zarr beside xarray with default settings, and beside a tensorstore loop with the same codec."""

from statistics import geometric_mean

from .. import inputs
from ..converting import SAME_CODEC, check_values, convert
from ..frame import Bench, Command, peer, size_of
from ..table import Figure

ROWS = {
    "ERA5-like": (inputs.era5, "24x181x360"),
    "ERA5-like, transposed": (inputs.era5, "192x64x64"),
    "Packed": (inputs.packed, "24x181x360"),
    "CMIP-like": (inputs.cmip, "3650x16x16"),
    "IMERG-like": (inputs.imerg, "32x100x100"),
    "Many files": (inputs.many, "100x90x180"),
}


def run(bench: Bench) -> None:
    defaults = bench.table("Converting with default settings, beside xarray and dask")
    same_codec = bench.table("Converting with the same codec, beside a netCDF4 and tensorstore loop")
    stores = [bench.scratch / f"{name}.zarr" for name in ("auto", "xarray", "blosc", "tensorstore")]
    over_xarray, over_loop = [], []
    for row, (archive, chunks) in ROWS.items():
        if not bench.wants(row):
            continue
        files = archive()
        auto, xarray, blosc, loop = bench.compare(
            convert(files, stores[0], chunks),
            Command(peer("xarray_convert", chunks, stores[1], *files), stores[1]),
            convert(files, stores[2], chunks, *SAME_CODEC),
            Command(peer("tensorstore_convert", chunks, stores[3], *files), stores[3]),
        )
        check_values(files, chunks, *stores)
        sizes = [size_of(store) for store in stores]
        over_xarray.append(auto.speed_up(xarray, at_least=6))
        over_loop.append(blosc.speed_up(loop, at_least=2))
        defaults.add(
            row,
            {
                "zarrplan": auto.time,
                "xarray": xarray.time,
                "Speed-up": over_xarray[-1],
                "Size against xarray's": Figure(sizes[0] / sizes[1], "x", at_most=1.02),
                "Peak": auto.peak(),
                "xarray's peak": xarray.peak(),
            },
        )
        same_codec.add(
            row,
            {
                "zarrplan": blosc.time,
                "The loop": loop.time,
                "Speed-up": over_loop[-1],
                "Size against the loop's": Figure(sizes[2] / sizes[3], "x"),
                "Peak": blosc.peak(),
                "The loop's peak": loop.peak(),
            },
        )
    if len(over_xarray) == len(ROWS):
        for table, speed_ups, target in ((defaults, over_xarray, 10), (same_codec, over_loop, 3)):
            mean = geometric_mean(figure.value for figure in speed_ups)
            table.add("Geometric mean", {"Speed-up": Figure(mean, "x", at_least=target)})
