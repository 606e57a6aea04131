import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from darknet_py.metrics.detection import DetectorEvaluation

from ..support import noise
from .scenes import random_scene, scene

ATTACK = "window.attacked=1"
NAMES = [f"<img src=x onerror={ATTACK}>", f"</title></svg></select><script>{ATTACK}</script>", f'" onload="{ATTACK}']
NAMES += ["{{ 7 * 7 }} $x^2$ &amp;", "猫", "قطة", "w" * 400, ""]
PROBE = """<script>addEventListener("load", () => {
  const column = number => all("#classes tbody tr").map(row => row.cells[number]);
  const sortedBy = n => (all("#classes th button")[n].click(), column(n).map(cell => +cell.dataset.value));
  chosen.value = "1";
  chosen.dispatchEvent(new Event("change"));
  document.querySelector("#worst input[value=wrong]").click();
  const seen = {
    attacked: Boolean(window.attacked),
    names: column(0).map(cell => cell.textContent),
    down: sortedBy(2),
    up: sortedBy(2),
    summary: all("#summary dd").map(each => each.textContent),
    highlighted: document.getElementById("chosen-curve").getBBox().width > 0,
    shown: ["wrong", "missed"].map(style => all(`#worst .box.${style}`).some(box => box.offsetWidth)),
    images: all("img").map(image => image.naturalWidth),
    captions: all("figcaption").map(each => each.textContent).join(),
    overflows: document.documentElement.scrollWidth > innerWidth,
  };
  document.body.textContent = "SEEN" + JSON.stringify(seen) + "SEEN";
})</script>"""


def in_browser(page, folder):
    """What the probe sees of the page, in headless Chromium."""
    browser = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("there is no Chromium")
    (folder / "probed.html").write_bytes(page.read_bytes() + PROBE.encode())
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    command.append("--host-resolver-rules=MAP * ~NOTFOUND")  # so that it looks up no host
    dom = subprocess.run([*command, (folder / "probed.html").as_uri()], capture_output=True, timeout=120).stdout
    return json.loads(html.unescape(dom.decode().split("SEEN")[1]))


@pytest.mark.parametrize("classes", [3, 80])
def test_the_page_works_in_a_browser_and_names_stay_text(classes, tmp_path):
    path = tmp_path / f"<img src=x onerror={ATTACK}> \"'&.png"
    Image.fromarray(noise(60, 90)).save(path)
    random, names = np.random.default_rng(0), [*NAMES, *(f"class {n}" for n in range(72))][:classes]
    result = DetectorEvaluation([random_scene(random, classes, str(path)) for _ in range(200)], names, title=NAMES[1])
    seen = in_browser(result.save_report(tmp_path / "report.html"), tmp_path)
    assert not seen["attacked"] and sorted(seen["names"]) == sorted(names) and str(path) in seen["captions"]
    assert seen["up"] == seen["down"][::-1] == sorted(result.ap)
    assert seen["summary"][0] == f"{result.map50:.1%}" and seen["summary"][6] == f"{result.counts.false_positives:,}"
    assert len(seen["images"]) == 24 + 40 and all(seen["images"])
    assert seen["highlighted"] and seen["shown"] == [False, True] and not seen["overflows"]


@pytest.mark.parametrize(
    "detections, labels",
    [
        ([], []),
        ([], [[0, 0.5, 0.5, 0.2, 0.2]]),
        ([[0, 0.9, 0.5, 0.5, 0.2, 0.2]], [[0, 0.5, 0.5, 0.2, 0.2]]),
        ([[0, 0.9, 1.5, -0.5, 0.2, 0.2], [0, 0.8, 0.5, 0.5, 1e30, 0]], []),
    ],
    ids=["nothing", "nothing found", "no error", "odd boxes"],
)
@pytest.mark.parametrize("exists", [True, False])
def test_extreme_results_give_a_page_that_needs_no_other_file(detections, labels, exists, tmp_path):
    path = tmp_path / "image.png" if exists else tmp_path / "gone \udce9\n.png"
    Image.fromarray(noise(3, 2)).save(tmp_path / "image.png")
    result = DetectorEvaluation([scene(detections, labels, str(path))], ["only"])
    page = result.save_report(tmp_path / "report.html").read_text("utf-8")
    assert page.lstrip().startswith("<!DOCTYPE html>") and "Confusion matrix" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert not re.search(r"\bnan\b", re.sub(r'"data:[^"]*', "", page))
    assert json.loads(result.save_json(tmp_path / "figures.json").read_text())["map50"] == result.map50
