"""A known scene: flat painted ground, as a camera, a LiDAR and an aerial image each show it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import pyproj
import rasterio
import torch
from scipy.spatial.transform import Rotation

from xview_localizer.geometry.camera import BODY_FROM_OPTICAL, Panorama, Pinhole, pixel_grid
from xview_localizer.geometry.geodesy import LocalFrame
from xview_localizer.geometry.pose import Pose2
from xview_localizer.sensors.frame import Frame, View

# Both are far from their UTM zone's meridian, where grid north is 2° from true north.
PLACES = {"north": (LocalFrame(49.0, 6.2), 32632), "south": (LocalFrame(-41.3, 174.3), 32760)}
POSES = [Pose2(3.3 + k, -2.1 - 0.7 * k, math.radians(7 + 45 * k)) for k in range(8)]
LENS = Pinhole(800, 600, 420, 425, 410, 290, (-0.12, 0.02, 0.001, -0.002, 0))
PANORAMA = Panorama(1536, 768)


def position_paint(xy_m):
    """Red counts east and green north, two to the metre. Blue says that this is ground."""
    inside = (np.abs(xy_m) < 63).all(-1, keepdims=True)
    return np.concatenate([128 + 2 * xy_m, 255 + 0 * xy_m[..., :1]], -1) * inside + 20 * ~inside


def position_features(colours, width_m, count=64):
    """An ideal network's unit features of that paint, which are alike within `width_m`."""
    waves = torch.randn(count, 2, generator=torch.Generator().manual_seed(0)) / width_m
    phases = torch.einsum("kc,bchw->bkhw", waves, (255 * colours[:, :2] - 128) / 2)
    return torch.cat([phases.cos(), phases.sin()], 1) / math.sqrt(count) * (colours[:, 2:] > 0.99)


def write_aerial(path, place, paint=position_paint, half_m=120):
    frame, epsg = PLACES[place] if isinstance(place, str) else place
    to_utm = pyproj.Transformer.from_crs(4326, epsg, always_xy=True)
    east, north = to_utm.transform(frame.lon, frame.lat)
    offsets = np.arange(-half_m, half_m, 0.25) + 0.125
    lon, lat = to_utm.transform(*np.meshgrid(east + offsets, north - offsets), direction="INVERSE")
    pixels = paint(frame.to_xy(lat, lon)).round().astype(np.uint8)
    transform = rasterio.Affine(0.25, 0, east - half_m, 0, -0.25, north + half_m)
    with rasterio.open(
        path, "w", "GTiff", len(offsets), len(offsets), 3, f"EPSG:{epsg}", transform, "uint8"
    ) as file:
        file.write(np.moveaxis(pixels, -1, 0))
    return path


@dataclass
class Mount:
    """Off centre, turned, pitched and rolled."""

    camera: object = LENS
    yaw_deg: float = 12.0
    height_m: float = 3.5
    slope: float = 0.0  # of the ground, to the left; on the flat, a row of cells has only one depth

    def view(self, pose, paint=position_paint):
        level_from_optical = np.eye(4)
        tilt = Rotation.from_euler("ZYX", [self.yaw_deg, 5, -3], degrees=True).as_matrix()
        level_from_optical[:3, :3] = tilt @ BODY_FROM_OPTICAL
        level_from_optical[:3, 3] = (
            *Pose2(0.6, -0.4, math.radians(self.yaw_deg)).apply(np.array([1.0, 0])),
            self.height_m,
        )
        directions = self.rays() @ level_from_optical[:3, :3].T
        falling = self.slope * directions[..., 1] - directions[..., 2]
        above_m = self.height_m - self.slope * level_from_optical[1, 3]
        depth = np.where(falling > 1e-3, above_m / np.maximum(falling, 1e-3), np.nan)
        ground_m = pose.apply(
            level_from_optical[:2, 3]
            + np.nan_to_num(depth, nan=1e4)[..., None] * directions[..., :2]
        )
        return View(
            paint(ground_m).round().astype(np.uint8),
            self.camera,
            level_from_optical,
            np.float32(depth),
        )

    def rays(self):
        camera, grid = self.camera, pixel_grid(self.camera)
        if isinstance(camera, Panorama):
            return camera.rays(grid)
        if not hasattr(self, "undistorted"):  # by OpenCV, and not by the code under test
            matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
            flat = cv2.undistortPoints(grid.reshape(-1, 1, 2), matrix, np.array(camera.distortion))
            self.undistorted = np.dstack([flat.reshape(grid.shape), np.ones(grid.shape[:2])])
        return self.undistorted


def frame_of(*views, slope=0.0):
    """With a LiDAR's rings on the ground."""
    rings = np.geomspace(2, 80, 400)[:, None] * np.exp(1j * np.linspace(0, math.tau, 720))
    points_m = np.stack([rings.real, rings.imag, slope * rings.imag], -1).reshape(-1, 3)
    return Frame(7, np.float32(points_m), views=views)
