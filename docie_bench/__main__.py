from docie_bench.cli import main

main()
