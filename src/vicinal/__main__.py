from vicinal._cli import run

run()
