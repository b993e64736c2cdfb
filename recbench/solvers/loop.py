from recbench.solvers.passes import CellSolver, update_cells


class Loop(CellSolver):
    """Gradient steps cell by cell in plain Python: the reference."""

    update = staticmethod(update_cells)
    cells_between_yields = 2000
