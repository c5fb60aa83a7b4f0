"""The other tools, each a script that is timed as a whole process."""
