# Beyond the paper: dense regression and the hull refiner, on the ladder's budget.
_base_ = ["../_base_/runtime.py", "../_base_/nano.py", "_base_/budget.py"]
