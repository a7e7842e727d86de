from lvmodes.cli import main

main()
