"""One module for each rule of the workflow, each with `run(job)`."""
