from arrowseg.cli import main

main(prog_name="arrowseg")
