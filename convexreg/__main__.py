from convexreg.cli import main

raise SystemExit(main())
