_base_ = "../../_base_/runtime.py"

needs_compiled_ops = True
