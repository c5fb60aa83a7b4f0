"""Packed inputs are decoded file by file, packing on request never wraps, and rounding keeps its bound."""

import numpy as np
import pytest
from numcodecs import BitRound

from conftest import refused, zarrplan

from .samples import OUT, assert_same_bits, converted, is_published, noise, series, stored

FILL = np.int16(-32768)
COUNTS = np.int16([[-32767, 0, 32767, FILL]])


def packing(low, high):
    return {"scale_factor": (high - low) / 65534, "add_offset": (low + high) / 2, "_FillValue": FILL}


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize(("width", "dtype"), [(40, "f4"), (0.1, "f8")], ids=["float32-suffices", "needs-float64"])
def test_each_file_is_unpacked_with_its_own_scale(format, width, dtype):
    series("a.nc", [0], COUNTS, packing(270, 270 + width), format=format)
    series("b.nc", [1], COUNTS, packing(290, 290 + width), format=format)
    expected = np.add.outer([270, 290], [0, width / 2, width, np.nan])
    np.testing.assert_allclose(converted("a.nc", "b.nc").v, expected, rtol=0, atol=width / 65534 / 10)
    assert stored("v").dtype == dtype
    assert not {"scale_factor", "add_offset"} & set(stored("v").attrs)


def test_files_that_agree_stay_packed():
    files = [series(f"{day}.nc", [day], COUNTS, packing(270, 280)) for day in range(2)]
    np.testing.assert_allclose(converted(*files).v, [[270, 275, 280, np.nan]] * 2)
    assert_same_bits(stored("v")[:], np.vstack([COUNTS, COUNTS]))


def test_a_packed_file_joins_one_of_floats():
    series("a.nc", [0], COUNTS, packing(200, 300))
    series("b.nc", [1], np.float32([[1e6, -1, 0.1, -999]]), {"_FillValue": np.float32(-999)})
    np.testing.assert_allclose(converted("a.nc", "b.nc").v, [[200, 250, 300, np.nan], [1e6, -1, 0.1, np.nan]], 1e-6)


def test_a_wider_type_in_a_later_file_never_wraps():
    series("a.nc", [0], np.int8([[-128, 127]]))
    series("b.nc", [1], np.int32([[70000, 2**31 - 1]]))
    assert converted("a.nc", "b.nc").v.values.tolist() == [[-128, 127], [70000, 2**31 - 1]]


def test_unpacking_converts_the_attributes_that_count_in_packed_units():
    attrs = {"scale_factor": 0.5, "add_offset": 10.0, "_Unsigned": "true", "missing_value": np.int8(-1)}
    source = series("a.nc", [0], np.int8([[-56, -1, 2]]), attrs | {"valid_range": np.int8([0, -6])})
    np.testing.assert_array_equal(converted(source, "--unpack").v, [[110, np.nan, 11]])
    assert stored("v").dtype == "f4"
    assert stored("v").attrs["valid_range"] == [10, 135]
    assert "_Unsigned" not in stored("v").attrs


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_different_fills_map_to_one_and_the_type_stays(dtype):
    for day, fill in enumerate(np.array([-999, -32767], dtype)):
        series(f"{day}.nc", [day], np.array([[5 + day, fill]], dtype), {"_FillValue": fill})
    np.testing.assert_array_equal(converted("0.nc", "1.nc").v, [[5, np.nan], [6, np.nan]])
    assert stored("v").dtype == dtype


def test_one_files_fill_is_never_masked_where_it_is_anothers_value():
    series("a.nc", [0], np.int16([[-1, 0]]), {"_FillValue": np.int16(0)})
    series("b.nc", [1], np.int16([[-1, 0]]), {"_FillValue": np.int16(-1)})
    np.testing.assert_array_equal(converted("a.nc", "b.nc").v, [[-1, np.nan], [np.nan, 0]])
    assert stored("v").dtype == np.int16


def test_a_value_that_would_become_the_fill_is_refused():
    series("a.nc", [0], np.int16([[-32768, 0]]), {"_FillValue": np.int16(0)})
    series("b.nc", [1], np.int16([[-32768, 0]]), {"_FillValue": np.int16(-32768)})
    refused("convert", "a.nc", "b.nc", OUT, naming=["a.nc", "`v`", "--unpack"])
    assert not is_published(OUT)
    np.testing.assert_array_equal(converted("a.nc", "b.nc", "--unpack").v, [[-32768, np.nan], [np.nan, 0]])


@pytest.fixture
def warming():
    """Two files; the second lies wholly above the first, and each has a missing cell."""
    values = noise(6, 500)
    values[3:] += 100
    values[[0, 5], 7] = np.nan
    series("a.nc", range(3), values[:3])
    series("b.nc", range(3, 6), np.nan_to_num(values[3:], nan=1e20), {"_FillValue": np.float32(1e20)})
    return values


@pytest.mark.parametrize("zarr_format", [3, 2])
@pytest.mark.parametrize("bits", [8, 16, 32])
def test_packing_finds_the_range_over_all_files(warming, bits, zarr_format):
    actual = converted("a.nc", "b.nc", "--packing", bits, "--zarr-format", zarr_format)
    step = stored("v").attrs["scale_factor"]
    assert (stored("v").dtype.kind, stored("v").dtype.itemsize) == ("i", bits // 8)
    assert step < 1.1 * 200 / 2**bits
    np.testing.assert_allclose(actual.v, warming, rtol=0, atol=step * 0.501)
    assert stored("x").dtype == "f8"


def test_packing_to_a_given_range_holds_both_ends():
    source = series("a.nc", [0], np.float32([[-50, 0, 50]]))
    actual = converted(source, "--packing", "--packing-range", "v=-50:50")
    assert stored("v").dtype == "i2"
    np.testing.assert_allclose(actual.v, [[-50, 0, 50]], rtol=0, atol=100 / 65000 / 2)


def test_packing_a_constant():
    assert (converted(series("a.nc", [0], np.float32([[7, 7]])), "--packing", 16).v == 7).all()


@pytest.mark.usefixtures("warming")
def test_a_later_value_outside_the_range_is_refused():
    flags = ["--packing", 16, "--packing-range", "v=0:100"]
    refused("convert", "a.nc", "b.nc", OUT, *flags, naming=["b.nc", "range"])
    assert not is_published(OUT)


def test_infinity_is_never_packed_into_a_number():
    refused(
        "convert", series("a.nc", [0], np.float32([[1, 2, np.inf]])), OUT, "--packing", 16, naming=["`v`", "infinite"]
    )
    assert not is_published(OUT)


@pytest.mark.parametrize("flags", [["--packing", 12], ["--packing", 16, "--packing-range", "v=5"]])
def test_malformed_packing_is_wrong_usage(flags):
    zarrplan("convert", series("a.nc", [0]), OUT, *flags, code=2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_keep_bits_rounds_as_numcodecs_does_and_spares_masks_and_coordinates(dtype):
    values, fill = noise(4, 300, dtype=dtype), np.dtype(dtype).type(-9999.9)
    expected = BitRound(7).encode(values.copy()).view(dtype).reshape(values.shape)
    values[0, :4], expected[0, :4] = [fill, np.nan, np.inf, 0], [np.nan, np.nan, np.inf, 0]
    x = np.linspace(0.1, 0.2, 300)
    actual = converted(series("a.nc", range(4), values, {"_FillValue": fill}, x=x), "--keep-bits", 7)
    np.testing.assert_array_equal(actual.v, expected, strict=True)
    assert_same_bits(actual.x, x)
