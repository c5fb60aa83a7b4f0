"""Layouts and commands that the tests of parts share."""

from concurrent.futures import ThreadPoolExecutor

from conftest import zarrplan_json
from convert.samples import OUT

MAPS = ("--chunking", "time:10,lat:35,lon:-1")
SERIES = ("--chunking", "time:-1,lat:8,lon:16")


def part(number, count, *args, out=OUT, **options):
    return zarrplan_json("convert", *args, "-o", out, "--part", f"{number}/{count}", **options)


def at_once(numbers, count, *args, **options):
    with ThreadPoolExecutor(len(numbers)) as pool:
        return list(pool.map(lambda number: part(number, count, *args, **options), numbers))
