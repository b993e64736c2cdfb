from recbench.neighbors.search import Nearest

__all__ = ["Nearest"]
