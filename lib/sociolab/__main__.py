from sociolab.cli import main

raise SystemExit(main())
