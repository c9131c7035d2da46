"""Images, videos and meshes in files."""

from taichi_like.tools._vtk_series import VTKSeries
from taichi_like.tools.image import imread, imresize, imshow, imwrite
from taichi_like.tools.np2ply import PLYWriter
from taichi_like.tools.video import VideoManager
from taichi_like.tools.vtk import write_vtk, write_vtk_grid, write_vtk_mesh, write_vtk_particles
