"""``python -m gramstream.cli``."""

import sys

from gramstream.cli.main import main

sys.exit(main())
