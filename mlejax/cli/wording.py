"""The library's messages, with the command's options in place of Python's."""

import re
import sys

from mlejax.display.report import visible

# Where two start at the same place, the earlier is taken.
_WORDS = {
    r'let ml\.fit leave them out with missing="drop"': "leave them out with --drop-missing",
    r" To read another column use model\.columns\(\w+=\.\.\.\)\.": "",
    r"a domain in params": "a domain with --param",
    r"as sampling_weights": "as --sampling-weights",
    r"Give a scheme, such as generator=.*": "Give --censor-at, or --visits for intervals.",
    r"as in pd\.Categorical\(.*polars Enum, or code them as numbers": "by coding them as numbers",
    r" To join a table's columns, use model\.columns\(.*?\)\.": ' Give --formula "a + b ~ 1".',
    r"wrap it in ml\.normalised first": "add --normalise",
    r"ml\.normalised": "--normalise",
    r"use ml\.censored(\(model, upper=\.\.\.\))?": "use --event or --upper",
    r"ml\.censored": "censoring",
    r"ml\.truncated": "Truncation",
    r"ml\.zero_inflated": "--zero-inflated",
    r"ml\.mixture": "--components",
    r"ml\.families\.": "--family ",
    r"with ml\.interval(?!\()": "with --param",
    r"(?:support=)ml\.(\w+)\(\)": r"--support \1",
    r"ml\.integers\(0, None\)": "integers",
    r"ml\.(real|positive|unit|integers)\(\)": r"\1",
    r"ml\.(?=(real|positive|unit|interval|integers|ordered|simplex|covariance)\()": "",
    r'(?:fit\.confint\(method="(\w+)"\)|method="(\w+)")': r"--interval \1\2",
    r"Use fit\.confint\(\) for profile intervals": "Use the profile intervals",
    r"fit\.confint\(\)": "--interval profile",
    r"fit\.coverage\(\)": "--coverage",
    r", as does a combination from fit\.derive\(\)": "",
    r", hold one with fixed=, or add constraints=": " or hold one with --fixed",
    r"penalty= or fixed=": "--fixed",
    r" See fit\.maxima\.": "",
    r'bias="firth"': "--bias firth",
    r"in formulas=": "in a further --formula",
    r"(start|fixed|response|upper|event|cluster|frequencies|bias|seed|n)=(?=[\s.,]|$)": r"--\1",
    r"^(start|fixed|truth|level|replicates|seed|n)(?= (must|gives|names|has) )": r"--\1",
}
_QUOTED = r"'[^']*'"  # a user's own words
_ANY = re.compile("|".join(rf"(?P<word{k}>{word})" for k, word in enumerate([rf"(?<!\w){_QUOTED}", *_WORDS])))


def in_options(message: str) -> str:
    def replacement(match: re.Match[str]) -> str:
        position = int(str(match.lastgroup).removeprefix("word"))
        is_mid_word = match[0][0].isalnum() and message[: match.start()][-1:].isalnum()
        if position == 0 or is_mid_word:
            return match[0]
        word, template = list(_WORDS.items())[position - 1]
        again = re.compile(word).match(message, match.start())
        assert again
        return again.expand(template)

    return _ANY.sub(replacement, message)


def tell(message: str) -> None:
    """To standard error, as text. Only an indented line, such as a model's code, starts a new one."""
    print("\n  ".join(map(visible, message.split("\n  "))), file=sys.stderr)
