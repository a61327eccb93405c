import geotiffs
import pytest


@pytest.fixture
def raster(tmp_path):
    """Writes a GeoTIFF with GDAL, by default in UTM with pixels of 10 m."""

    def write(name, pixels, transform=(10, 0, 500_000, 0, -10, 4_100_000), crs=32633):
        return geotiffs.write(tmp_path / name, pixels, None, transform, f"EPSG:{crs}")

    return write
