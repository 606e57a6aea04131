"""The tuned path: the same graph, rewritten and fused."""
