# Snakemake applies this to every run, so that the same command resumes after Ctrl-C or kill -9.
rerun-incomplete: true
nolock: true  # the Snakefile takes a lock that ends with its process
