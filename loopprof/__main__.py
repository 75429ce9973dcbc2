from loopprof.cli import main

main()
