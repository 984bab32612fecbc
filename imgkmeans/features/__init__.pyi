from .builders import bands as bands
from .builders import colors as colors
from .builders import intensity as intensity
from .builders import positions as positions
from .builders import stack as stack
from .builders import texture as texture
from .codebook import Codebook as Codebook
from .codebook import fit_codebook as fit_codebook
