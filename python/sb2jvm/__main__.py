from sb2jvm.cli import main

main(prog_name="sb2jvm")
