"""Reading and writing images, videos, meshes and VTK files.

An image is a field or an array of shape (x, y) or (x, y, channels), with y upwards. The `data` of a
VTK file is a struct field, or a dict from names to fields, ndarrays, NumPy arrays or tensors.
"""

from taichi_like.tools._vtk_series import VTKSeries
from taichi_like.tools.image import imread, imresize, imshow, imwrite
from taichi_like.tools.np2ply import PLYWriter
from taichi_like.tools.video import VideoManager
from taichi_like.tools.vtk import write_vtk, write_vtk_grid, write_vtk_mesh, write_vtk_particles
