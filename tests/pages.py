"""Reading a page as its reader would."""

import html
import re


def words(path):
    source = re.sub(r"<(style|script).*?</\1>", "", path.read_text("utf-8"), flags=re.S)
    source = re.sub(r"<[^>]*>", " ", re.sub(r"</?(i|code)>", "", source))
    return " ".join(html.unescape(source).replace("−", "-").split())
