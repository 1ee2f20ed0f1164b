"""Asking models: back ends, and the cache, pacing, retry and fallback in front of them."""
