"""The public functions that cut an image into connected parts.

`superpixels` clusters colour and position, and `regions` merges its superpixels.
"""

from imgkmeans.errors import InputError
from imgkmeans.features.planes import to_planes
from imgkmeans.features.position import voxel_size
from imgkmeans.io.reading import ImageLike, load
from imgkmeans.options import takes
from imgkmeans.segmentation.options import RegionOptions, SuperpixelOptions, feature_kind
from imgkmeans.segmentation.partitions.merging import find_regions
from imgkmeans.segmentation.partitions.superpixels import grow_superpixels
from imgkmeans.segmentation.result import Segmentation


@takes(SuperpixelOptions)
def superpixels(image: ImageLike, options: SuperpixelOptions) -> Segmentation:
    """Cut an image or a volume into small connected areas, by k-means in colour and position.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        Grey, colour or any number of bands, in any numeric range.
    count : int
        How many. It is met exactly, unless the image is constant, has fewer pixels, or
        has a mask with more separate islands.
    compactness : float
        Above 1, superpixels are more regular; below, they follow the colours more closely.
    spacing : sequence of float, optional
        A pixel's size along each axis. By default the file's, or the same along all.
    seed : int
        Has no effect, since nothing is random; it lets every task be called alike.
    progress : callable, optional
        Called with the fraction done.

    Returns
    -------
    Segmentation
        Labels from 1, each one connected piece; 0 marks pixels left out.

    Raises
    ------
    OptionError
        If an option is out of range.
    InputError
        If the image has no pixels left to work on.

    References
    ----------
    .. [1] J. Yao, M. Boben, S. Fidler and R. Urtasun, "Real-time coarse-to-fine topologically
       preserving segmentation", CVPR 2015.

    Examples
    --------
    >>> ik.superpixels([[0, 0, 0, 9, 9, 9]] * 4, 2).labels[0]
    array([1, 1, 1, 2, 2, 2], dtype=int32)
    """
    source = load(image, **options.reading).require_pixels()
    steps = voxel_size(source, options.spacing)
    labels, count = grow_superpixels(
        to_planes(source), options.count, options.compactness, steps, options.progress
    )
    if options.progress:
        options.progress(1.0)
    return Segmentation(labels, count, source, spacing=options.spacing)


@takes(RegionOptions)
def regions(image: ImageLike, options: RegionOptions) -> Segmentation:
    """Split an image into connected, object-sized regions, by colour, texture and edges.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        One flat image: grey, colour or any number of bands, in any numeric range.
    count : int or "auto"
        How many regions. With ``"auto"``, merging stops where people would likely draw a line.
        A number is met exactly, unless the image is constant, has fewer pixels, or has a mask
        with more separate islands.
    features : "semantic", array or callable, optional
        As for `segment`. Neighbours whose features differ then tend to stay apart.
    seed : int
        Has no effect, since nothing is random; it lets every task be called alike.
    progress : callable, optional
        Called with the fraction done.

    Returns
    -------
    Segmentation
        Labels from 1, each one connected piece; 0 marks pixels left out.

    Raises
    ------
    OptionError
        If the count is neither a positive number nor ``"auto"``.
    InputError
        If the image has several planes or frames, or no pixels left to work on.

    Examples
    --------
    >>> ik.regions([[0, 0, 0, 9, 9, 9]] * 4, 2).labels[0]
    array([1, 1, 1, 2, 2, 2], dtype=int32)
    """
    source = load(image, **options.reading).require_pixels()
    if len(source.pixels) > 1:
        raise InputError(
            f"regions takes one flat image, but {source.metadata.name} has {len(source.pixels)} "
            "planes or frames; pick one with frame, or use superpixels or segment on a volume."
        )
    grid = None
    if options.features is not None:
        from imgkmeans.features.maps import feature_map, without_position

        grid = feature_map(options.features, source).plane(0)
        if feature_kind(options.features) == "semantic":
            grid = grid._replace(values=without_position(grid.values))
    labels, found = find_regions(to_planes(source), options, grid)
    if options.progress:
        options.progress(1.0)
    return Segmentation(labels, found, source)
