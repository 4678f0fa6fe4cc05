"""Is a fused kernel faster, and still right? The harness behind the Snakemake workflow."""
