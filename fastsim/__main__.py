from fastsim.cli import main

main()
