"""One module for each section of the report. Each has `run(options) -> Report`."""
