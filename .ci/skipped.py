"""Prints each test that pytest skipped, then a tab and the reason. It reads a JUnit report of the family xunit1."""

import sys
from xml.etree import ElementTree

for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
    skipped = case.find("skipped")
    if skipped is None:
        continue
    test = case.attrib["file"]
    if case.attrib["classname"]:  # A file that is skipped whole has none.
        test += "::" + case.attrib["name"]
    print(test, " ".join(str(skipped.text).split()), sep="\t")
