"""`chpdet build-ops`: compiles MMCV's operators, whose sources ship with it, for the installed torch."""

import os
import shutil
import sysconfig
from pathlib import Path

import mmcv
import torch
from torch.utils import cpp_extension

from chpdet_plugin.bridge import built_ops_path, has_compiled_ops
from chpdet_plugin.cores import usable_cores
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import whole_file


def build_ops(force: bool = False) -> Path | None:
    """The built library, or None if working ops were there already. The bridge finds it from then on."""
    if has_compiled_ops() and not force:
        return None
    if not shutil.which(os.environ.get("CXX", "c++")):
        raise ChpdetError("building the ops needs a C++20 compiler; install g++ 12 or later, or set CXX")
    cuda = torch.cuda.is_available()
    if cuda and not cpp_extension.CUDA_HOME:
        raise ChpdetError(
            "there is a GPU but no CUDA toolkit; install the one that torch was built with and set CUDA_HOME"
        )
    library = Path(built_ops_path())
    folder, root = library.parent / "build", Path(mmcv.__file__).parent / "ops" / "csrc"
    shutil.rmtree(folder, ignore_errors=True)  # a killed build leaves a lock behind
    folder.mkdir(parents=True)

    # Nearly all the time goes on parsing torch's headers, so the fifty small dispatchers compile as one file.
    bindings, dispatchers = root / "pytorch" / "pybind.cpp", folder / "dispatchers.cpp"
    small = sorted(set((root / "pytorch").glob("*.cpp")) - {bindings})
    dispatchers.write_text("".join(f'#include "{path}"\n' for path in small))
    patterns = ["cpu/*.cpp"] + ["cuda/*.cpp", "cuda/*.cu"] * cuda
    sources = [
        bindings,
        dispatchers,
        *(path for pattern in patterns for path in sorted((root / "pytorch").glob(pattern))),
    ]
    flags = ["-O2", "-w"] + ["-DMMCV_WITH_CUDA"] * cuda
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # ninja, if the environment is not activated
    os.environ.setdefault("MAX_JOBS", str(min(usable_cores(), 8)))  # each takes about 2 GB
    os.environ.setdefault("NINJA_STATUS", "\n[%f/%t compiled] ")
    try:
        cpp_extension.load(
            "_ext",
            list(map(str, sources)),
            extra_cflags=flags,
            extra_cuda_cflags=flags,
            extra_include_paths=[str(root / name) for name in ("common", "common/cuda", "pytorch")],
            build_directory=str(folder),
            verbose=True,
        )
    except (RuntimeError, ImportError) as error:
        raise ChpdetError(f"the build failed ({str(error)[:200]}); see the compiler's messages above") from None
    with whole_file(library) as scratch:
        shutil.copy(next(folder.glob("_ext*.so")), scratch)
    shutil.rmtree(folder)
    return library
