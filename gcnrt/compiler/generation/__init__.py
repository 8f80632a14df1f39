"""Finds the work on edges that one generated kernel can do, and decides whether it should."""
