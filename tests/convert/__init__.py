"""`zarrplan convert`, through the binary, judged by other people's readers."""
