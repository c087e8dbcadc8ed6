# The paper's study: its 95 ENCODE files and its fold map, on GENCODE v45.
genome: https://ftp.ebi.ac.uk/pub/databases/gencode/Gencode_human/release_45/GRCh38.primary_assembly.genome.fa.gz
annotation: https://ftp.ebi.ac.uk/pub/databases/gencode/Gencode_human/release_45/gencode.v45.annotation.gtf.gz
datasets: paper
folds: paper
