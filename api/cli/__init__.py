"""The command line. Whatever is slow to import is imported on use, so that --help is quick."""
