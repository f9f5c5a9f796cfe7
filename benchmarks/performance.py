"""Every CPU target, measured beside other tools, as Markdown. Each section has a fresh process on two cores.

python benchmarks/performance.py [section ...] [--only WORKLOAD ...] [--alone] [--quick] [--write]

The exit status is 1 if a section fails, or if a peer's answers disagree with mlejax's.
"""

import argparse
import compileall
import importlib
import re
import sys
import time

import processes
from comparison import DISAGREES

PAGE = processes.FOLDER.parent / "docs" / "performance.md"
SECTIONS = {
    "machine": "machine.run",
    "wald": "studies.wald",
    "profile": "studies.profile",
    "whole-process": "whole_process.run",
    "distributions": "distributions.run",
    "regressions": "regressions.run",
    "groups": "groups.run",
    "refits": "refits.run",
    "first-answer": "first_answer.run",
    "scaling": "scaling.run",
}
# Idle BLAS threads spin, which would count against the peers' CPU time and take a core from their twin.
ONE_BLAS_THREAD = {"wald", "profile", "whole-process", "refits"}


class Options(argparse.Namespace):
    def chosen(self, names, by_default=None):
        return [name for name in names if name in (self.only or by_default or names)]

    def size(self, full, quick):
        return quick if self.quick else full


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="such as weibull or logistic")
    parser.add_argument("--alone", action="store_true", help="time mlejax, and no peer")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the benchmark runs")
    parser.add_argument("--write", action="store_true", help="replace the tables in docs/performance.md")
    parser.add_argument("--here", metavar="SECTION", help="run one section in this process, for a profiler")
    options = parser.parse_args(namespace=Options())
    if unknown := {*options.sections, options.here} - {*SECTIONS, None}:
        parser.error(f"there is no section {', '.join(unknown)}. Choose from {', '.join(SECTIONS)}")
    options.sections = list(dict.fromkeys(["machine", *(options.sections or SECTIONS)]))
    if options.write:
        if options.quick or options.alone or options.only:
            parser.error("--write needs whole tables, so it does not go with --quick, --alone or --only")
        if missing := [name for name in options.sections if not marked(name).search(PAGE.read_text("utf-8"))]:
            parser.error(f"{PAGE} needs <!-- name --> and <!-- /name --> for {', '.join(missing)}")
    return options


def marked(name):
    return re.compile(f"(?<=<!-- {name} -->).*?(?=<!-- /{name} -->)", re.DOTALL)


def run_apart(name):
    environment = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    if name in ONE_BLAS_THREAD:
        environment["OPENBLAS_NUM_THREADS"] = "1"
    process = processes.start(["performance.py", *sys.argv[1:], "--here", name], **environment)
    text = re.sub(r"(?m)^E \w+ .*\n", "", process.communicate()[0])  # Minuit prints its errors there too
    return text.strip(), process.returncode == 0


def main():
    options = parse()
    if options.here:
        module, function = SECTIONS[options.here].split(".")
        return getattr(importlib.import_module(f"sections.{module}"), function)(options)
    compileall.compile_dir(PAGE.parent.parent / "mlejax", quiet=1)  # as pip does when it installs
    faulty = []
    for name in options.sections:
        started = time.perf_counter()
        text, has_finished = run_apart(name)
        if text:
            print(f"## {name}\n\n{text}\n", flush=True)
        print(f"  {name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
        if not has_finished or DISAGREES in text:
            faulty.append(name)
        if options.write and has_finished:
            before, after = marked(name).split(PAGE.read_text("utf-8"), maxsplit=1)
            PAGE.write_text(f"{before}\n\n{text}\n\n{after}", "utf-8")
    return f"Failed, or found answers that disagree: {', '.join(faulty)}" if faulty else None


if __name__ == "__main__":
    sys.exit(main())
