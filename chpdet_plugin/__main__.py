import sys

from chpdet_plugin.cli import main

sys.exit(main())
