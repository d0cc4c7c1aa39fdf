import sys

from clipkiln.cli import main

sys.exit(main())
