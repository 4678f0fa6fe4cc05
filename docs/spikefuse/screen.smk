# Runs a screen in parts, on several GPUs or a cluster, and ranks its conditions. See screens.md.
import shlex

PARTS = config["parts"]
GPUS = config.get("gpus", [])


localrules:
    effects,


rule effects:
    input:
        parts=expand("screen/part-{part}.parquet", part=range(1, PARTS + 1)),
    output:
        table="screen/effects.csv",
        plot="screen/heat-map.png",
    params:
        readout=str(config["readout"]),
    shell:
        "spikefuse effects {input.parts:q} --readout {params.readout:q} "
        "--out {output.table:q} --heat-map {output.plot:q}"


rule part:
    output:
        rates="screen/part-{part}.parquet",
    log:
        "screen/part-{part}.log",
    threads: 4
    params:
        arguments=shlex.split(config["arguments"]),
        # A cluster chooses the GPU itself.
        gpu=lambda wildcards: (
            [f"CUDA_VISIBLE_DEVICES={GPUS[int(wildcards.part) % len(GPUS)]}"] if GPUS else []
        ),
    shell:
        "env {params.gpu:q} spikefuse screen {params.arguments:q} --threads {threads} "
        "--part {wildcards.part}/{PARTS} --out {output.rates:q} &> {log:q}"
