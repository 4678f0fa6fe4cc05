"""Cosine similarity and exact top-k search; docs/spikefuse/catalogue.md is their manual."""

from spikefuse.similarity.ranks import TopK
from spikefuse.similarity.search import cosine_scores, cosine_top_k, kernel_sources

__all__ = ["TopK", "cosine_scores", "cosine_top_k", "kernel_sources"]
