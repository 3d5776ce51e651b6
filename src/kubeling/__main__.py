from kubeling.cli.main import main

main(prog_name="kubeling")
