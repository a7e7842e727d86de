#!/usr/bin/env bash
# Writes cavity.zip: tiny lid-driven cavities, as OpenFOAM v2412 and its converters leave them.
set -euo pipefail
archive=$(dirname "$(realpath "$0")")/cavity.zip
cd "$(mktemp -d)"

header() { echo "FoamFile { version 2.0; format ascii; class $1; object $2; }"; }
dictionary() { { header dictionary "$1"; cat; } > "system/$1"; }

cavity() { # name, write format, compression, layers of cells, type of the two sides
    mkdir -p "$1"/{0,system,constant}
    cd "$1"
    dictionary controlDict <<END
application icoFoam; startFrom startTime; startTime 0; stopAt endTime; endTime 0.02; deltaT 0.005;
writeControl timeStep; writeInterval 2; writeFormat $2; writePrecision 9; writeCompression $3;
END
    dictionary fvSchemes <<END
ddtSchemes {default Euler;} gradSchemes {default Gauss linear;} divSchemes {default Gauss linear;}
laplacianSchemes {default Gauss linear corrected;} interpolationSchemes {default linear;}
snGradSchemes {default corrected;}
END
    dictionary fvSolution <<END
solvers {"p.*" {solver PCG; preconditioner DIC; tolerance 1e-9;}
U {solver smoothSolver; smoother symGaussSeidel; tolerance 1e-9;}}
PISO {nCorrectors 2; nNonOrthogonalCorrectors 0; pRefCell 0; pRefValue 0;}
END
    echo 'numberOfSubdomains 2; method simple; coeffs {n (2 1 1);}' | dictionary decomposeParDict
    dictionary blockMeshDict <<END
vertices ((0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 0.5) (1 0 0.5) (1 1 0.5) (0 1 0.5));
blocks (hex (0 1 2 3 4 5 6 7) core (6 5 $4) simpleGrading (2 1 1));
boundary (lid {type wall; faces ((3 7 6 2));} sides {type ${5/slip/patch}; faces ((0 3 2 1) (4 5 6 7));}
walls {type wall; faces ((0 4 7 3) (2 6 5 1) (1 5 4 0));});
END
    { header dictionary transportProperties; echo "nu 1;"; } > constant/transportProperties
    { header volVectorField U; cat; } > 0/U <<END
dimensions [0 1 -1 0 0 0 0]; internalField uniform (0 0 0);
boundaryField {lid {type fixedValue; value uniform (1 0 0);} walls {type noSlip;} sides {type $5;}}
END
    { header volScalarField p; cat; } > 0/p <<END
dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
boundaryField {"(lid|walls)" {type zeroGradient;} sides {type $5;}}
END
    blockMesh && icoFoam && decomposePar -time 0: && foamMeshToFluent && foamToVTK -noZero -no-boundary
    foamToEnsight -noZero -no-cellZones && foamToEnsight -noZero -no-cellZones -ascii -name EnSightText
    rm -r system ./{,processor*/}0.*/{phi*,uniform} processor*/constant/polyMesh/*Addressing*
    cd ..
}

cavity text ascii on 3 slip
cavity binary binary off 3 slip
cavity plane binary off 1 empty
rm -f "$archive"
python3 -m zipfile -c "$archive" text binary plane
