import sys

from vicinal._cli import main

sys.exit(main())
