"""Merely loads a JSON file, as fsspec does before it reads a manifest: ujson_load.py FILE"""

import sys

import ujson

with open(sys.argv[1], "rb") as file:
    print(len(ujson.loads(file.read())["refs"]))
