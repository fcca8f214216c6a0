"""Answers the runner's requests until its input closes."""

from kernelwatch_runner.worker.answering import answer
from kernelwatch_runner.worker.channel import Channel
from kernelwatch_runner.worker.imports import announcing_imports
from kernelwatch_runner.worker.requests import Requests


def main() -> None:
    channel, requests = Channel(), Requests()
    while True:
        request = channel.receive()
        if request["do"] in ("list", "reach"):
            from kernelwatch_runner.worker.scripts.running import run_script

            channel.send(run_script(channel, requests, request))
        elif request["do"] == "open":
            with announcing_imports(lambda name: channel.send({"importing": name})):
                opened = answer(requests, request)
            channel.send(opened)
        else:
            channel.send(answer(requests, request))


main()
