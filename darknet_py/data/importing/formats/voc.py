"""Pascal VOC's XML, with one file for each image. The XML of the LabelMe web tool differs only in its tags."""

from xml.etree.ElementTree import Element

from .base import AnnotatedImage, AnnotationFile, Box, is_set, noting_faults, stated_size


def read_voc(root: Element, path: str) -> AnnotationFile:
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    size = size or stated_size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
    image = AnnotatedImage(root.findtext("filename", "").strip(), size)
    for index, each in enumerate(root.findall("object"), 1):  # an object's own <part>s, such as a hand, are not read
        if not is_set(each.findtext("deleted")):
            with noting_faults(image.faults, f"{path}: object {index}"):
                image.boxes.append(Box.around(each.findtext("name"), _points(each), is_set(each.findtext("difficult"))))
    return AnnotationFile(path, "Pascal VOC", is_for_one_image=True, lists_empty_images=False, images=[image])


def _points(shape: Element) -> list[tuple[str | None, str | None]]:
    for box in (*shape.findall("bndbox"), *shape.findall("segm/box")):
        return [(box.findtext("xmin"), box.findtext("ymin")), (box.findtext("xmax"), box.findtext("ymax"))]
    if points := shape.findall("polygon/pt"):
        return [(point.findtext("x"), point.findtext("y")) for point in points]
    corners = range(1, len(shape.findall("polygon/*")) // 2 + 1)  # Roboflow's <x1>, <y1>, <x2>, ...
    return [(shape.findtext(f"polygon/x{corner}"), shape.findtext(f"polygon/y{corner}")) for corner in corners]
